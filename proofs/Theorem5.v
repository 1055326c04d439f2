(** Theorem 5, with the hypotheses under which it holds. The switch abstraction keeps S0, and has
    (A) and (B) with G and H. Each candidate keeps S0, a part of G and a part of H. *)

From AbselVerify Require Export Selection Theorem1.

Section Contexts.
Context {X A K C Y G W U V : Type} `{Key A} `{Key K} `{Key C} `{Key Y} `{Key U} `{Key V}.
Variables (M : mdp X A) (kept : X -> Y) (noise : X -> G) (rest : X -> W).
Variables (of_noise : K -> G -> U) (of_rest : K -> W -> V).

(** The context is a function of S0. *)
Variables (context : Y -> C) (switches : C -> list K).
Notation task := (selection M (fun x => context (kept x)) switches).

(** S0 is inside every candidate, and the switch abstraction shows nothing else. *)
Definition layered (s : option K) (x : X) :=
  (kept x, blind of_noise s (noise x), blind of_rest s (rest x)).
Notation view := (selected layered).

(** The relevant components of Eq. 18: the selector, S0 and G. *)
Definition relevant (s : option K * X) := (fst s, kept (snd s), noise (snd s)).

Variables (allowed : Y -> A -> bool) (k : Y -> A -> G -> law (outcome Y)) (q : Y -> law G).
Hypotheses (Hoffers : fixes_offers M kept allowed) (HA : hypothesis_A M kept noise k)
  (HB : hypothesis_B M kept noise rest q).

(** The belief about G is [q], given the part of G on show, and is independent of H. *)
Lemma noise_given_view h : forall s y u v, now h = (s, (y, u, v)) -> forall (c : W -> Qc),
  exists d, forall f, joint task view h (fun z => c (rest (snd z)) * f (noise (snd z)))
                      = d * E (q y) (fun g => ind (blind of_noise s g =? u) * f g).
Proof.
  induction h as [now|h IH b r now]; cbn [Markov.now]; intros s y u v -> c; cbn [joint].
  - eexists. intros f. rewrite Qcmult_comm. cbn [start selection]. rewrite E_push.
    etransitivity; [|apply (fresh_at_start M kept noise rest q HB y
      (fun w => ind (None =? s) * ind (blind of_rest s w =? v) * c w))].
    apply E_ext. intros x. unfold selected, layered. cbn [fst snd]. rewrite !same_pair, !ind_and.
    destruct (same_spec None s) as [<-|]; cbn [ind]; ring.
  - destruct (Markov.now h) as [[j|] [[y0 u0] v0]] eqn:Hnow, b as [j'|a].
    1, 4: exists 0; intros f; rewrite joint_zero; [ring|]; rewrite Hnow;
      intros [s0 x] _ [= -> _]; now rewrite E_selection_on.
    + set (s' := if context y =? context y0 then Some j else None).
      eexists. intros f. rewrite Qcmult_comm.
      etransitivity; [|apply (joint_times task view h _ (fun z => E (going_on (move M (snd z) a))
        (fun o => ind (kept (snd o) =? y) * (ind (fst o =? r) * ind (s' =? s)
                  * ind (blind of_rest s (rest (snd o)) =? v) * c (rest (snd o))))))].
      apply joint_ext. rewrite Hnow. intros [s0 x] Hx%selection_reachable [= -> Hy0 _ _].
      rewrite E_selection_on. etransitivity; [|apply (fresh_in_step M kept noise rest q HB x a y
        (fun r' w => ind (r' =? r) * ind (s' =? s) * ind (blind of_rest s w =? v) * c w) _ Hx)].
      apply E_ext. intros [r' x']. unfold selected, layered, carried. cbn [fst snd].
      rewrite !same_pair, !ind_and, Hy0.
      destruct (same_spec (kept x') y) as [->|]; [fold s' | cbn [ind]; ring].
      destruct (same_spec s' s) as [->|]; cbn [ind]; ring.
    + destruct (IH _ _ _ _ eq_refl (fun w => ind (blind of_rest s w =? v) * c w)) as [d Hd].
      set (passes := ind (member j' (switches (context y0))) * ind (0 =? r) * ind (Some j' =? s)
        * ind (y0 =? y)).
      exists (passes * d * ind (None =? u0)). intros f.
      transitivity (passes * (d * E (q y0)
        (fun g => ind (None =? u0) * (ind (blind of_noise s g =? u) * f g)))).
      * rewrite <- (Hd (fun g => ind (blind of_noise s g =? u) * f g)), <- joint_times.
        apply joint_ext. rewrite Hnow. intros [s0 x] _ [= -> Hy0 _ _]. rewrite E_selection_on.
        unfold selected, layered, passes. cbn [fst snd]. rewrite !same_pair, !ind_and, Hy0.
        destruct (same_spec (Some j') s) as [<-|]; cbn [ind]; ring.
      * rewrite E_times. unfold passes. destruct (same_spec y0 y) as [->|]; cbn [ind]; ring.
Qed.

(** The law of the relevant components after a step, given the selector, S0, the action and G. *)
Definition relevant_step (s : option K) (y : Y) (b : K + A) (g : G) :
  law (outcome (option K * Y * G)) :=
  match s, b with
  | None, inl j => scale (ind (member j (switches (context y)))) (surely (0, Some (Some j, y, g)))
  | Some j, inr a => bind (k y a g) (fun o =>
      match snd o with
      | None => surely (fst o, None)
      | Some y' => push (fun g' =>
          (fst o, Some (if context y' =? context y then Some j else None, y', g'))) (q y')
      end)
  | _, _ => []
  end.

Lemma E_ended_or_not {T} (d : law (outcome T)) f :
  E d f = E d (fun o => match snd o with None => f (fst o, None) | Some _ => 0 end)
          + E (going_on d) (fun o => f (fst o, Some (snd o))).
Proof. rewrite E_going_on, <- E_plus. apply E_ext. intros [r [x|]]; cbn [fst snd]; ring. Qed.

Lemma relevant_step_right s x b : reachable M x ->
  same_law (next_law task relevant (s, x) b) (relevant_step s (kept x) b (noise x)).
Proof.
  intros Hx f. unfold next_law. rewrite E_push, E_selection.
  destruct s as [j|], b as [j'|a]; try easy; cbn [relevant_step]; [|now rewrite E_scale, E_surely].
  rewrite E_bind, <- (HA x a Hx). unfold next_law. rewrite E_push.
  etransitivity; [apply E_ended_or_not|]. etransitivity; [|symmetry; apply E_ended_or_not]. f_equal.
  - apply E_ext. intros [r [x'|]]; [easy|]. symmetry. apply E_surely.
  - etransitivity; [apply (E_given _ _ _ _ (proj2 HB x a Hx) (fun seen g' =>
      f (snd seen, Some (if context (fst (fst seen)) =? context (kept x) then Some j else None,
                         fst (fst seen), g'))))|].
    apply E_ext. intros [r x']. cbn [observe option_map fst snd]. now rewrite E_push.
Qed.

Theorem theorem_5 : predicts task view relevant.
Proof.
  exists (fun v b => match fst v, b with
                     | None, inl j => member j (switches (context (fst (fst (snd v)))))
                     | Some _, inr a => allowed (fst (fst (snd v))) a
                     | _, _ => false
                     end).
  eexists. apply (known_belief task view relevant (fun z => noise (snd z))
    (fun v => restrict (fun g => blind of_noise (fst v) g =? snd (fst (snd v)))
      (q (fst (fst (snd v))))) _
    (fun v => relevant_step (fst v) (fst (fst (snd v))))).
  - intros [s x] b Hx%selection_reachable. rewrite selection_offers.
    destruct s, b; try easy. now apply Hoffers.
  - intros [s x] b Hx%selection_reachable. now apply relevant_step_right.
  - intros h. destruct (now h) as [s [[y u] v]] eqn:Hnow.
    destruct (noise_given_view h _ _ _ _ Hnow (fun _ => 1)) as [d Hd]. exists d. intros f.
    rewrite E_restrict. cbn [fst snd]. rewrite <- Hd. apply joint_ext. intros. ring.
Qed.

(** If no candidate shows anything of H, the task is Markov outright. *)
Corollary theorem_5_fully (hidden : V) : (forall j w, of_rest j w = hidden) -> markov task view.
Proof.
  intros Hhidden. apply (predicts_less task view relevant view
    (fun '(s, y, g) => (s, (y, blind of_noise s g, option_map (fun _ => hidden) s))));
      [|apply theorem_5].
  intros [[j|] x]; [|easy]. unfold selected, layered. cbn. now rewrite Hhidden.
Qed.
End Contexts.
