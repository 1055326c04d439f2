(** The executable checker, and its soundness for the definition in Markov.v. *)

From AbselVerify Require Export Beliefs Sorting.

(** What a basis certificate says about one abstract state. Each vector is listed under its pivot:
    a state at which it is 1 and the others are 0. *)
Record row (X A Y : Type) := Row {
  basis : list (X * law X);
  forecasts : list (A * law (outcome Y)) }.
Arguments Row {X A Y}. Arguments basis {X A Y}. Arguments forecasts {X A Y}.

Section Checker.
Context {X A Y : Type} `{Key X} `{Key A} `{Key Y} (M : mdp X A) (view : X -> Y).

Section Basis.
Variable rows : list (Y * row X A Y).

Definition row_of := lookup (Row [] []) rows.
Definition actions_of y := map fst (forecasts (row_of y)).
Definition table_of y := lookup [] (forecasts (row_of y)).

Definition in_span y (v : law X) := agree v (bind v (lookup [] (basis (row_of y)))).

Definition check_start :=
  forallb (fun y => in_span y (belief M view (Start y))) (distinct (map view (map fst (start M)))).

Definition check_offers y x :=
  forallb (on_offer M x) (actions_of y) && forallb (fun a => member a (actions_of y)) (offers M x).

(** Under [a], the vector forecasts as the table does, and leads only to vectors in the spans. *)
Definition check_action y (v : law X) a :=
  let next := tidy (bind v (fun x => move M x a)) in
  let onward := going_on next in
  agree (push (observe view) next) (scale (mass v) (table_of y a))
  && forallb (fun seen => in_span (snd seen) (seeing view (fst seen) (snd seen) onward))
       (distinct (map (fun o => (fst o, view (snd o))) (map fst onward))).

Definition check_vector y (v : law X) :=
  forallb (check_offers y) (map fst v) && forallb (check_action y v) (actions_of y).

Definition check_basis :=
  check_start
  && forallb (fun y => forallb (check_vector y) (map snd (basis (row_of y)))) (map fst rows).

Hypothesis accepted : check_basis = true.

(** "In the span" is used in its dual form: what vanishes on the basis vanishes on the vector. *)
Let vanishes y f := forall v, In v (map snd (basis (row_of y))) -> E v f = 0.

Lemma in_span_sound y v f : in_span y v = true -> vanishes y f -> E v f = 0.
Proof.
  intros Hv%agree_same_law Hf. rewrite Hv, E_bind. apply E_zero. intros x _.
  destruct (lookup_cases [] (basis (row_of y)) x) as [->|Hin]; [easy|].
  apply Hf, (in_map snd _ _ Hin).
Qed.

Lemma vector_checked y v : In v (map snd (basis (row_of y))) ->
  (forall x a, possible v x -> on_offer M x a = member a (actions_of y)) /\
  (forall a, member a (actions_of y) = true -> check_action y v a = true).
Proof.
  intros Hv. destruct (lookup_cases (Row [] []) rows y) as [Hnone|Hy%(in_map fst)].
  { unfold row_of in Hv. now rewrite Hnone in Hv. }
  destruct (andb_prop _ _ accepted) as [_ Hrows]. rewrite forallb_forall in Hrows.
  specialize (Hrows y Hy). rewrite forallb_forall in Hrows.
  destruct (andb_prop _ _ (Hrows v Hv)) as [Hoffers Hactions].
  rewrite forallb_forall in Hoffers, Hactions. split; [|intros a ?%member_In; auto].
  intros x a Hx. destruct (andb_prop _ _ (Hoffers x Hx)) as [Hall Honly].
  rewrite forallb_forall in Hall, Honly. apply eq_true_iff_eq. split; intros ?%member_In; auto.
Qed.

Lemma belief_in_span h : forall f, vanishes (now h) f -> joint M view h f = 0.
Proof.
  induction h as [y|h IH a r y]; intros f Hf.
  - destruct (andb_prop _ _ accepted) as [Hstart _].
    unfold check_start in Hstart. rewrite forallb_forall in Hstart.
    destruct (member y (map view (map fst (start M)))) eqn:Hy.
    + rewrite joint_belief. apply (in_span_sound y); [|easy].
      now apply Hstart, in_distinct, member_In.
    + apply E_zero. intros x Hx. destruct (same_spec (view x) y) as [<-|]; [|cbn; ring].
      apply (in_map view), member_In in Hx. congruence.
  - apply IH. intros v Hv. destruct (vector_checked _ _ Hv) as [Hoffers Hactions].
    destruct (member a (actions_of (now h))) eqn:Ha.
    2: { apply E_zero. intros x Hx. unfold move. now rewrite (Hoffers x a Hx), Ha. }
    destruct (andb_prop _ _ (Hactions a Ha)) as [_ Hnext]. rewrite forallb_forall in Hnext.
    set (onward := going_on (tidy (bind v (fun x => move M x a)))) in Hnext.
    transitivity (E (seeing view r y onward) f).
    { unfold onward. rewrite E_seeing, E_going_on, E_tidy, E_bind.
      apply E_ext. intros x. now rewrite E_going_on. }
    destruct (member (r, y) (map (fun o => (fst o, view (snd o))) (map fst onward))) eqn:Hseen.
    + apply (in_span_sound y); [|easy]. now apply (Hnext (r, y)), in_distinct, member_In.
    + rewrite E_seeing. apply E_zero. intros o Ho.
      destruct (same_spec (fst o) r) as [<-|]; [|cbn; ring].
      destruct (same_spec (view (snd o)) y) as [<-|]; [|cbn; ring].
      apply (in_map (fun o => (fst o, view (snd o)))), member_In in Ho. congruence.
Qed.

Lemma given_from_basis h f c : 0 < probability M view h ->
  (forall v, In v (map snd (basis (row_of (now h)))) -> E v f = c * mass v) ->
  given M view h f = c.
Proof.
  intros Hh Hf. apply given_eq; [easy|].
  assert (Hzero : joint M view h (fun x => f x + - c) = 0).
  { apply belief_in_span. intros v Hv. rewrite E_plus, E_const, Hf by easy. ring. }
  rewrite joint_belief, E_plus, <- !joint_belief, joint_const in Hzero.
  rewrite <- (Qcplus_0_l (c * _)), <- Hzero. ring.
Qed.

Theorem basis_gives_table : is_table M view view (fun y a => member a (actions_of y)) table_of.
Proof.
  intros h a Hh. split; [|intros event]; apply given_from_basis; try easy;
    intros v Hv; destruct (vector_checked _ _ Hv) as [Hoffers Hactions].
  - rewrite <- E_const. apply E_possible. intros x Hx. now rewrite Hoffers.
  - destruct (member a (actions_of (now h))) eqn:Ha.
    + destruct (andb_prop _ _ (Hactions a Ha)) as [Hlaw%agree_same_law _].
      unfold Pr, next_law. rewrite Qcmult_comm, <- E_scale, <- Hlaw, E_push, E_tidy, E_bind.
      apply E_ext. intros x. now rewrite E_push.
    + unfold table_of. destruct (lookup_cases [] (forecasts (row_of (now h))) a) as [->|Hin].
      * rewrite E_zero; [cbn; ring|]. intros x Hx. unfold next_law, move.
        now rewrite (Hoffers x a Hx), Ha.
      * apply (in_map fst), member_In in Hin. now destruct (eq_true_false_abs _ Hin Ha).
Qed.
End Basis.

Theorem check_basis_sound rows : check_basis rows = true -> markov M view.
Proof. intros Hrows. do 2 eexists. apply (basis_gives_table rows Hrows). Qed.

(** The belief with equal states added up after each step, so that it stays short. *)
Fixpoint filtered (h : history Y A) : law X :=
  match h with
  | Start y => belief M view (Start y)
  | Then h a r y => tidy (seeing view r y (bind (filtered h) (fun x => going_on (move M x a))))
  end.

Lemma joint_filtered h : forall f, joint M view h f = E (filtered h) f.
Proof.
  induction h as [y|h IH a r y]; intros f; [apply joint_belief|].
  cbn [joint filtered]. now rewrite E_tidy, E_seeing, E_bind, IH.
Qed.

(** A witness: two possible histories that end in one abstract state, after which [a] is on offer
    only sometimes, or with different chances, or has some outcome with different chances. *)
Definition check_witness {Z} `{Key Z} (target : X -> Z) (h h' : history Y A) (a : A) :=
  let b := filtered h in
  let b' := filtered h' in
  let offer b := Pr b (fun x => on_offer M x a) / mass b in
  let next b := tidy (averaged b (fun x => next_law M target x a)) in
  let d := next b in
  let d' := next b' in
  (now h =? now h') && is_positive (mass b) && is_positive (mass b')
  && negb (member (offer b) [0; 1] && (offer b =? offer b')
           && forallb (fun o => Pr d (same o) =? Pr d' (same o)) (map fst (d ++ d'))).

Theorem check_witness_sound {Z} `{Key Z} (target : X -> Z) h h' a :
  check_witness target h h' a = true -> ~ predicts M view target.
Proof.
  unfold check_witness. rewrite !andb_true_iff, negb_true_iff.
  intros [[[Hnow%same_eq Hh%is_positive_sound] Hh'%is_positive_sound] Hdiffer]
    (allowed & table & Ht).
  assert (Hfits : forall h, 0 < mass (filtered h) ->
    Pr (filtered h) (fun x => on_offer M x a) / mass (filtered h) = ind (allowed (now h) a) /\
    forall event, Pr (tidy (averaged (filtered h) (fun x => next_law M target x a))) event
                  = Pr (table (now h) a) event).
  { clear - Ht. intros h Hh. unfold mass in Hh. rewrite <- joint_filtered in Hh.
    destruct (Ht h a Hh) as [<- Hevents]. split; [|intros event; rewrite <- Hevents];
      unfold offer_chance, forecast, given, probability, averaged, Pr, mass;
      rewrite !joint_filtered; [easy|].
    rewrite E_tidy, E_scale, E_bind. apply Qcmult_comm. }
  destruct (Hfits h Hh) as [Hoffer Hlaw], (Hfits h' Hh') as [Hoffer' Hlaw'].
  rewrite Hoffer, Hoffer', Hnow, same_refl, (proj2 (forallb_forall _ _)) in Hdiffer.
  - now destruct (allowed (now h') a).
  - intros o _. rewrite Hlaw, Hlaw', Hnow. apply same_refl.
Qed.
End Checker.
